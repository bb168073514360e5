"""`--report`: a replay or a comparison as one page that needs no network."""
