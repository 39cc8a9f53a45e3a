plugin "terraform" {
  enabled = true
  preset  = "all"
}

# An example is one file, to copy.
rule "terraform_standard_module_structure" {
  enabled = false
}
