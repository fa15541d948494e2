"""One module for each command or public function."""
