resource "google_service_account" "this" {
  for_each = {
    api    = "Runs turns"
    worker = "Saves sessions to memory, and sweeps"
    caller = "Calls the worker, for Pub/Sub and Scheduler"
    build  = "Builds and deploys"
  }

  project     = var.project_id
  account_id  = "${var.name}-${each.key}"
  description = each.value

  depends_on = [google_project_service.this]
}

locals {
  emails  = { for role, account in google_service_account.this : role => "${account.account_id}@${var.project_id}.iam.gserviceaccount.com" }
  members = { for role, email in local.emails : role => "serviceAccount:${email}" }

  vertex_users = var.memory != "firestore" ? local.roles : setsubtract(local.model_users, local.key_users)
  project_grants = concat(
    setproduct(tolist(local.roles), ["telemetry.tracesWriter", "telemetry.metricsWriter", "serviceusage.serviceUsageConsumer"]),
    [for role in local.vertex_users : [role, "aiplatform.user"]],
    [["build", "logging.logWriter"]],
  )
}

resource "google_project_iam_member" "this" {
  for_each = { for grant in local.project_grants : join(" ", grant) => grant }

  project = var.project_id
  member  = local.members[each.value[0]]
  role    = "roles/${each.value[1]}"
}

resource "google_project_iam_member" "database" {
  for_each = local.roles

  project = var.project_id
  member  = local.members[each.key]
  role    = "roles/datastore.user"

  condition {
    title      = "${var.name} database"
    expression = "resource.name == \"projects/${var.project_id}/databases/${google_firestore_database.this.name}\""
  }
}

resource "google_secret_manager_secret_iam_member" "api_key" {
  for_each = local.key_users

  project   = var.project_id
  secret_id = var.api_key_secret
  member    = local.members[each.key]
  role      = "roles/secretmanager.secretAccessor"
}

# A function is called through the Cloud Run service of the same name.
resource "google_cloud_run_v2_service_iam_member" "api" {
  for_each = merge(
    { for member in var.invokers : member => member },
    var.oidc == null ? {} : { end_users = "allUsers" },
    var.target == "cloud_run" ? { smoke_test = local.members.build } : {},
  )

  project  = var.project_id
  location = var.region
  name     = local.services.api.name
  member   = each.value
  role     = "roles/run.invoker"
}

resource "google_cloud_run_v2_service_iam_member" "worker" {
  project  = var.project_id
  location = var.region
  name     = local.services.worker.name
  member   = local.members.caller
  role     = "roles/run.invoker"
}
