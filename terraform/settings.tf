# What the two services are given, on either target.
locals {
  store  = var.database == "(default)" ? "firestore://${var.project_id}" : "firestore://${var.project_id}/${var.database}"
  memory = var.memory == "firestore" ? local.store : "${var.memory}://${var.project_id}/${var.region}/${basename(coalesce(var.rag_corpus, one(google_vertex_ai_reasoning_engine.memory[*].name)))}"

  shared_env = merge({ HEARTH_TELEMETRY = "google", GOMEMLIMIT = "400MiB" }, var.env, {
    GOOGLE_CLOUD_PROJECT      = var.project_id
    GOOGLE_CLOUD_LOCATION     = var.model_location
    GOOGLE_GENAI_USE_VERTEXAI = tostring(var.api_key_secret == null)
    HEARTH_STORE              = local.store
    HEARTH_MEMORY             = local.memory
    HEARTH_TOPIC              = "projects/${var.project_id}/topics/${google_pubsub_topic.saves.name}"
  }, var.embedder == null ? {} : { HEARTH_EMBEDDER = var.embedder })

  roles = toset(["api", "worker"])
  env = {
    api = merge(
      local.shared_env,
      { HEARTH_ROLE = "api", HEARTH_AUTH = "iam", HEARTH_TURN_TIMEOUT = "${var.turn_timeout_seconds}s" },
      var.oidc == null ? {} : { HEARTH_AUTH = "oidc", HEARTH_OIDC_ISSUER = var.oidc.issuer, HEARTH_OIDC_AUDIENCE = var.oidc.audience },
      length(var.cors_origins) == 0 ? {} : { HEARTH_CORS_ORIGINS = join(",", var.cors_origins) },
    )
    worker = merge(local.shared_env, { HEARTH_ROLE = "worker", HEARTH_AUTH = "iam" })
  }

  # A request may wait a minute for its session, run its turn, and then save.
  timeout_seconds = { api = 60 + var.turn_timeout_seconds + 60, worker = 540 }
  max_instances   = { api = var.max_instances, worker = ceil(var.max_instances / 3) }
  concurrency     = { api = 80, worker = 20 }

  model_users = toset(var.embedder == null ? ["api"] : ["api", "worker"])
  key_users   = var.api_key_secret == null ? toset([]) : local.model_users

  services = { for role in local.roles : role => var.target == "cloud_run" ? {
    name = google_cloud_run_v2_service.this[role].name
    url  = google_cloud_run_v2_service.this[role].uri
    } : {
    name = google_cloudfunctions2_function.this[role].name
    url  = google_cloudfunctions2_function.this[role].service_config[0].uri
  } }
}
