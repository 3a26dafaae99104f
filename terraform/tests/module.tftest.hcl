# This file tests the module's defaults, and its two targets.

mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "1234" }
  }
  mock_resource "google_service_account" {
    defaults = { name = "projects/demo-project/serviceAccounts/account@demo-project.iam.gserviceaccount.com" }
  }
  mock_resource "google_vertex_ai_reasoning_engine" {
    defaults = { name = "4242" }
  }
  mock_resource "google_cloud_run_v2_service" {
    defaults = { uri = "https://service.example" }
  }
}

variables {
  project_id = "demo-project"
}

run "cloud_run" {
  assert {
    condition     = keys(google_cloud_run_v2_service_iam_member.api) == ["smoke_test"] && google_cloud_run_v2_service_iam_member.api["smoke_test"].member == local.members.build
    error_message = "By default only the build may call the API."
  }
  assert {
    condition     = alltrue([for service in google_cloud_run_v2_service.this : service.invoker_iam_disabled != true]) && alltrue([for env in local.env : env.HEARTH_AUTH == "iam"])
    error_message = "IAM must guard both services."
  }
  assert {
    condition     = google_cloud_run_v2_service.this["worker"].ingress == "INGRESS_TRAFFIC_INTERNAL_ONLY" && google_cloud_run_v2_service_iam_member.worker.member == local.members.caller && local.env.worker.HEARTH_ROLE == "worker"
    error_message = "The worker must be private, and serve no user route."
  }
  assert {
    condition = alltrue([for role, service in google_cloud_run_v2_service.this :
      service.template[0].scaling[0].min_instance_count == 0 && service.template[0].containers[0].resources[0].cpu_idle && service.template[0].service_account == local.emails[role]
    ])
    error_message = "Each service must scale to zero, have CPU only during requests, and run as its own account."
  }
  assert {
    condition     = google_cloud_run_v2_service.this["api"].template[0].timeout == "420s" && google_cloud_run_v2_service.this["api"].template[0].scaling[0].max_instance_count == 10
    error_message = "The timeout must cover a wait, a turn and a save, and instances must be capped."
  }
  assert {
    condition     = local.env.api.HEARTH_MEMORY == "vertex://demo-project/us-central1/4242" && local.env.api.GOOGLE_CLOUD_LOCATION == "global"
    error_message = "Memory Bank is the default, in the region, and the model is global."
  }
  assert {
    condition     = google_pubsub_subscription.saves.expiration_policy[0].ttl == "" && google_pubsub_subscription.saves.ack_deadline_seconds > local.timeout_seconds.worker && google_pubsub_subscription.saves.push_config[0].oidc_token[0].service_account_email == local.emails.caller
    error_message = "The subscription must last, outwait the worker, and authenticate."
  }
  assert {
    condition     = google_firestore_database.this[0].delete_protection_state == "DELETE_PROTECTION_ENABLED" && length(google_firestore_field.this["*"].index_config[0].indexes) == 0 && length(google_firestore_field.this) == 3
    error_message = "The database must be protected, and index only what the index file names."
  }
  assert {
    condition     = !anytrue([for grant in google_project_iam_member.this : can(regex("(?i)admin|editor|owner", grant.role)) || grant.member == local.members.caller])
    error_message = "No account may have a broad role, and the worker's caller none at all."
  }
}

run "functions" {
  variables {
    target     = "functions"
    source_dir = "tests/source"
    agents_dir = "examples"
  }

  assert {
    condition     = length(google_cloud_run_v2_service.this) == 0 && length(google_cloud_run_v2_service_iam_member.api) == 0 && google_storage_bucket.source.public_access_prevention == "enforced"
    error_message = "By default nobody may call the function, or read its source."
  }
  assert {
    condition     = google_cloudfunctions2_function.this["worker"].service_config[0].ingress_settings == "ALLOW_INTERNAL_ONLY" && google_cloud_run_v2_service_iam_member.worker.name == "hearth-worker"
    error_message = "The worker must be private."
  }
  assert {
    condition = alltrue([for role, function in google_cloudfunctions2_function.this :
      function.service_config[0].min_instance_count == 0 && function.service_config[0].max_instance_request_concurrency > 1 && function.service_config[0].timeout_seconds >= 420 && function.service_config[0].environment_variables.HEARTH_ROLE == role
    ])
    error_message = "A function's defaults, of one request and one minute, must be replaced."
  }
}

run "end_users_with_a_key" {
  variables {
    oidc           = { issuer = "https://securetoken.google.com/demo-project", audience = "demo-project" }
    api_key_secret = "gemini-key"
    memory         = "firestore"
  }

  assert {
    condition     = google_cloud_run_v2_service_iam_member.end_users[0].member == "allUsers" && local.env.api.HEARTH_AUTH == "oidc" && local.env.worker.HEARTH_AUTH == "iam"
    error_message = "The API is open only together with oidc, and the worker never."
  }
  assert {
    condition     = !google_cloud_run_v2_service.this["api"].invoker_iam_disabled
    error_message = "An API that began private must open by the grant, which waits for the revision that checks tokens."
  }
  assert {
    condition     = keys(google_secret_manager_secret_iam_member.api_key) == ["api", "worker"] && !anytrue([for grant in google_project_iam_member.this : grant.role == "roles/aiplatform.user"])
    error_message = "Both services need the key, and nobody needs Vertex AI."
  }
}

run "embedder" {
  variables {
    memory   = "firestore"
    embedder = "gemini-embedding-001"
  }

  assert {
    condition     = google_firestore_index.vector["vector768"].fields[1].vector_config[0].dimension == 768 && contains(keys(google_project_iam_member.this), "worker aiplatform.user")
    error_message = "An embedder needs its index, and the worker needs the model."
  }
}

run "rag" {
  variables {
    memory     = "rag"
    rag_corpus = "77"
  }

  assert {
    condition     = local.env.worker.HEARTH_MEMORY == "rag://demo-project/us-central1/77" && length(google_vertex_ai_reasoning_engine.memory) == 0
    error_message = "rag must use the corpus."
  }
}

run "bad_inputs" {
  command = plan

  variables {
    invokers       = ["allUsers"]
    env            = { HEARTH_AUTH = "none" }
    api_key_secret = "AIzaLooksLikeAKey"
    sweep_minutes  = 7
  }

  expect_failures = [var.invokers, var.env, var.api_key_secret, var.sweep_minutes]
}
