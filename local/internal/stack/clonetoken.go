package stack

func clonetokenExtras() extras { return extras{} }
