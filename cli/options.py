"""Options that several commands take."""

from typing import Annotated

from cyclopts import Parameter

Flag = Annotated[bool, Parameter(negative=())]
From = Annotated[str | None, Parameter(name="--from")]
