output "names" {
  description = "The name of each function's webhook configurations and roles."
  value       = { for name, release in helm_release.webhooks : name => release.name }
}
