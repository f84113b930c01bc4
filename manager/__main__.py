"""`python -m manager` is the `watchbill` command."""

from manager.cli import main

if __name__ == "__main__":
    main(prog_name="watchbill")
