resource "google_service_account" "this" {
  for_each = {
    api    = "Runs turns"
    worker = "Starts runs, saves sessions to memory, and sweeps"
    caller = "Calls the worker, for Cloud Tasks, Pub/Sub and Scheduler"
    build  = "Builds and deploys"
  }

  project      = var.project_id
  account_id   = "${var.name}-${each.key}"
  description  = each.value
  display_name = each.key == "api" && var.oidc != null ? local.began_with_oidc_mark : null

  # The display name records how the API began. See end_users.tf.
  lifecycle {
    ignore_changes = [display_name]
  }

  depends_on = [google_project_service.this]
}

locals {
  emails  = { for role, account in google_service_account.this : role => "${account.account_id}@${var.project_id}.iam.gserviceaccount.com" }
  members = { for role, email in local.emails : role => "serviceAccount:${email}" }

  vertex_users = local.bank_on_vertex || var.api_key_secret == null ? local.roles : toset([])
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
  for_each = local.uses_firestore ? local.roles : []

  project = var.project_id
  member  = local.members[each.key]
  role    = "roles/datastore.user"

  condition {
    title      = "${var.name} database"
    expression = "resource.name == \"projects/${var.project_id}/databases/${google_firestore_database.this[0].name}\""
  }
}

# The socket needs this grant, in the instance's own project. A private address needs none.
resource "google_project_iam_member" "cloud_sql" {
  for_each = local.uses_sql_socket ? local.roles : []

  project = local.sql_project
  member  = local.members[each.key]
  role    = "roles/cloudsql.client"

  condition {
    title      = "${var.name} Cloud SQL instance"
    expression = "resource.name == \"projects/${local.sql_project}/instances/${local.sql_instance}\" && resource.service == \"sqladmin.googleapis.com\""
  }
}

locals {
  sql_project  = local.uses_sql_socket ? split(":", var.cloud_sql.instance)[0] : null
  sql_instance = local.uses_sql_socket ? split(":", var.cloud_sql.instance)[2] : null
}

# A function is called through the Cloud Run service of the same name.
resource "google_cloud_run_v2_service_iam_member" "api" {
  for_each = merge(
    { for member in var.invokers : member => member },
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
