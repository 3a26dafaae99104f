# This file says which variables come from Secret Manager, and lets each service read only its own.
# The module never reads a secret, so no value is in a plan or in the state.

locals {
  uses_secrets = var.api_key_secret != null || var.cloud_sql != null || var.webhook != null || length(var.secrets) > 0

  secret_env = { for role in local.roles : role => merge(
    { for name, source in var.secrets : name => { secret = source.secret, version = source.version } if contains(source.services, role) },
    contains(local.key_users, role) ? { GOOGLE_API_KEY = { secret = var.api_key_secret, version = "latest" } } : {},
    var.cloud_sql == null ? {} : { HEARTH_STORE = { secret = var.cloud_sql.url_secret, version = var.cloud_sql.url_version } },
    var.webhook == null ? {} : { HEARTH_WEBHOOK_SECRET = { secret = var.webhook.secret, version = var.webhook.secret_version } },
  ) }

  # Grant once for each service and secret, though several variables may name it.
  # With two resources for one grant, removing either would take it away.
  secret_grants = toset(flatten([for role, variables in local.secret_env : [
    for name, source in variables : "${role} ${source.secret}" if !(contains(local.key_users, role) && source.secret == var.api_key_secret)
  ]]))
}

resource "google_secret_manager_secret_iam_member" "api_key" {
  for_each = local.key_users

  project   = var.project_id
  secret_id = var.api_key_secret
  member    = local.members[each.key]
  role      = "roles/secretmanager.secretAccessor"
}

resource "google_secret_manager_secret_iam_member" "this" {
  for_each = local.secret_grants

  project   = var.project_id
  secret_id = split(" ", each.key)[1]
  member    = local.members[split(" ", each.key)[0]]
  role      = "roles/secretmanager.secretAccessor"
}
