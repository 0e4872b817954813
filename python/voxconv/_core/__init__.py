"""What every front end is built on: sets, maps, operators and models. It knows no front end."""
