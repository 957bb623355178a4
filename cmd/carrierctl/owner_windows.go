package main

// foreignOwner finds none: on Windows a new file inherits its folder's access list, whoever creates it.
func foreignOwner(string) (name string, foreign bool) { return "", false }
