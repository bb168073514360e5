"""`rota calibrate`: explanations are read off the record, and replays accept or reject them."""
