# This file tests the input secrets.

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

run "none_by_default" {
  assert {
    condition     = length(google_secret_manager_secret_iam_member.this) == 0 && !contains(keys(google_project_service.this), "secretmanager")
    error_message = "With no secrets, nothing may need Secret Manager."
  }
}

run "on_cloud_run" {
  variables {
    secrets = {
      CRM_TOKEN                  = { secret = "crm", version = 3, services = ["api"] }
      OTEL_EXPORTER_OTLP_HEADERS = { secret = "collector" }
    }
  }

  assert {
    condition     = { for env in google_cloud_run_v2_service.this["api"].template[0].containers[0].env : env.name => "${env.value_source[0].secret_key_ref[0].secret}:${env.value_source[0].secret_key_ref[0].version}" if length(env.value_source) > 0 } == { CRM_TOKEN = "crm:3", OTEL_EXPORTER_OTLP_HEADERS = "collector:latest" }
    error_message = "The API must get each secret, at its version."
  }
  assert {
    condition     = { for env in google_cloud_run_v2_service.this["worker"].template[0].containers[0].env : env.name => "${env.value_source[0].secret_key_ref[0].secret}:${env.value_source[0].secret_key_ref[0].version}" if length(env.value_source) > 0 } == { OTEL_EXPORTER_OTLP_HEADERS = "collector:latest" }
    error_message = "The worker must not get the API's own secret."
  }
  assert {
    condition = toset([for grant in google_secret_manager_secret_iam_member.this : "${grant.member} ${grant.secret_id} ${grant.role}"]) == toset([
      "${local.members.api} crm roles/secretmanager.secretAccessor",
      "${local.members.api} collector roles/secretmanager.secretAccessor",
      "${local.members.worker} collector roles/secretmanager.secretAccessor",
    ])
    error_message = "Each service must be able to read its secrets, and no others."
  }
  assert {
    condition     = contains(keys(google_project_service.this), "secretmanager")
    error_message = "Secrets need their API."
  }
}

run "on_functions" {
  variables {
    target     = "functions"
    source_dir = "tests/source"
    secrets = {
      CRM_TOKEN                  = { secret = "crm", version = 3, services = ["api"] }
      OTEL_EXPORTER_OTLP_HEADERS = { secret = "collector" }
    }
  }

  assert {
    condition     = { for env in google_cloudfunctions2_function.this["api"].service_config[0].secret_environment_variables : env.key => "${env.secret}:${env.version}" } == { CRM_TOKEN = "crm:3", OTEL_EXPORTER_OTLP_HEADERS = "collector:latest" }
    error_message = "The API must get each secret, at its version."
  }
  assert {
    condition     = { for env in google_cloudfunctions2_function.this["worker"].service_config[0].secret_environment_variables : env.key => "${env.secret}:${env.version}" } == { OTEL_EXPORTER_OTLP_HEADERS = "collector:latest" }
    error_message = "The worker must not get the API's own secret."
  }
}

run "one_grant_for_a_secret_that_is_named_twice" {
  variables {
    api_key_secret = "key"
    secrets        = { A = { secret = "key" }, B = { secret = "key" } }
  }

  assert {
    condition     = length(google_secret_manager_secret_iam_member.this) == 0 && keys(google_secret_manager_secret_iam_member.api_key) == ["api", "worker"]
    error_message = "Each grant must have one resource."
  }
  assert {
    condition     = { for env in google_cloud_run_v2_service.this["api"].template[0].containers[0].env : env.name => "${env.value_source[0].secret_key_ref[0].secret}:${env.value_source[0].secret_key_ref[0].version}" if length(env.value_source) > 0 } == { A = "key:latest", B = "key:latest", GOOGLE_API_KEY = "key:latest" }
    error_message = "api_key_secret must work beside secrets."
  }
}

run "a_bad_name" {
  command = plan

  variables {
    secrets = { "CRM-TOKEN" = { secret = "crm" } }
  }

  expect_failures = [var.secrets]
}

run "a_reserved_name" {
  command = plan

  variables {
    secrets = { K_SERVICE = { secret = "crm" } }
  }

  expect_failures = [var.secrets]
}

run "a_name_that_the_module_sets" {
  command = plan

  variables {
    secrets = { HEARTH_AUTH = { secret = "crm" } }
  }

  expect_failures = [var.secrets]
}

run "a_name_that_env_sets" {
  command = plan

  variables {
    env     = { CRM_TOKEN = "x" }
    secrets = { CRM_TOKEN = { secret = "crm" } }
  }

  expect_failures = [var.secrets]
}

run "a_full_name" {
  command = plan

  variables {
    secrets = { CRM_TOKEN = { secret = "projects/other/secrets/crm" } }
  }

  expect_failures = [var.secrets]
}

run "a_bad_version" {
  command = plan

  variables {
    secrets = { CRM_TOKEN = { secret = "crm", version = "0" } }
  }

  expect_failures = [var.secrets]
}

run "an_unknown_service" {
  command = plan

  variables {
    secrets = { CRM_TOKEN = { secret = "crm", services = ["build"] } }
  }

  expect_failures = [var.secrets]
}
