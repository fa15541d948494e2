"""The `sdrn` command."""

from common.cli.main import create_cli
from sdrn.method import SDRN

main = create_cli(SDRN)

if __name__ == "__main__":
    main(prog_name="sdrn")
