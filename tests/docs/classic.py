"""The `pmprog` command, with the classic model wherever the command line does not choose one."""

from pmprog.cli import main
from pmprog.model.preparation import Settings

if __name__ == "__main__":
    Settings.__init__.__kwdefaults__["classic"] = True
    raise SystemExit(main())
