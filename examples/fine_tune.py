"""Fine-tune the pretrained weights on your own photographs, with Keras's `fit`.

Usage: python examples/fine_tune.py PHOTOGRAPHS tuned.keras [--steps 2000]
"""

import argparse
from pathlib import Path

import sdrn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photographs", help="a directory, or a table of pairs")
parser.add_argument("output", type=Path, help="a new .keras file")
parser.add_argument("--steps", type=int, default=2000)
arguments = parser.parse_args()
if arguments.output.suffix != ".keras" or arguments.output.exists():
    parser.error(f"{arguments.output}: expected the name of a new .keras file")

model = sdrn.load_pretrained()
trainer = sdrn.trainer(model, steps=arguments.steps, learning_rate=2e-4)
history = trainer.fit(sdrn.dataset(arguments.photographs, steps=arguments.steps))
model.save(arguments.output)  # use it in any command, as --model tuned.keras
