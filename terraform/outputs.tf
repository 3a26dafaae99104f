output "url" {
  description = "The API."
  value       = local.services.api.url
}

output "deploy_command" {
  description = "Builds and deploys, from the directory that holds cloudbuild.yaml. A function needs none."
  value = var.target != "cloud_run" ? null : join(" ", [
    "gcloud builds submit --project=${var.project_id} --region=${local.build_region}",
    "--service-account=${google_service_account.this["build"].name}",
    "--gcs-source-staging-dir=gs://${google_storage_bucket.source.name}/builds",
    "--substitutions=_REGION=${var.region},_NAME=${var.name}",
  ])
}

output "service_accounts" {
  description = "The email of each account. Grant the api's and the worker's whatever your tools need."
  value       = local.emails
}

output "env" {
  description = "The variables of the api and the worker, for hearth doctor. Those from secrets are left out."
  value       = local.env
}
