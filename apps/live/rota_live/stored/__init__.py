"""What outlives the controller: the journal, and the way from it to accounting."""
