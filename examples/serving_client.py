"""Register two photographs, with the network in TF Serving. See docs/serving.md.

Usage: python examples/serving_client.py FIXED MOVING -o DIR [--url URL]

Reading, the global alignment and the warp happen here, without TensorFlow. The server is sent
prepared images of the retina.
"""

import argparse
import importlib
import sys

from sdrn import InputError, RegistrationError, TFServingModel


def served(url, name):
    """Return a `model=` function that queries `url`, which must serve `name`, as `sdrn_default`."""
    return TFServingModel(url.rstrip("/"), name)


def main():
    parser = argparse.ArgumentParser(description="Register two photographs through TF Serving.")
    parser.add_argument("fixed")
    parser.add_argument("moving")
    parser.add_argument("-o", "--output", required=True, metavar="DIR")
    parser.add_argument("--url", default="http://localhost:8501/v1/models/retina")
    parser.add_argument("--package", choices=["sdrn", "fundusnet"], default="sdrn")
    parser.add_argument("--preset", choices=["default", "paper"], default="default")
    parser.add_argument("--overwrite", action="store_true")
    options = vars(parser.parse_args())
    package = importlib.import_module(options.pop("package"))
    url, name = options.pop("url"), f"{package.__name__}_{options['preset']}"
    try:
        package.register(model=served(url, name), **options)
    except InputError as error:
        sys.exit(f"error: {error}")
    except RegistrationError as error:
        print(f"refused: {error}", file=sys.stderr)
        sys.exit(3)
    print(f"registered; see {options['output']}")


if __name__ == "__main__":
    main()
