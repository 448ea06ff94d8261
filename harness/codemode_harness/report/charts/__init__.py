"""Charts, drawn by matplotlib as SVG. It is slow to load, so import these modules where they are used."""
