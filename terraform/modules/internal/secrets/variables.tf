variable "routes" {
  description = "The names of each function's routes."
  type        = map(list(string))
}

variable "versions" {
  description = "The versions of each secret that a function accepts. The first is the one to send."
  type        = list(number)
}

variable "source_cidrs" {
  description = "The addresses that may call. Empty means any."
  type        = list(string)
}
