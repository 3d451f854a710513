# Temporal's development server, for the tests of a fleet.
from_conda_forge temporal temporalio-cli
ln -sf "$tools/temporal/bin/temporal" "$tools/bin"
