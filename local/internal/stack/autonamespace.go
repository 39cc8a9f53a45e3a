package stack

func autonamespaceExtras() extras { return extras{} }
