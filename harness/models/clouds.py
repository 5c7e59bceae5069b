"""`azure/`, `bedrock/` and `vertex/`: the same two APIs, at the addresses and with the logins of three clouds."""

import os
from typing import Any, ClassVar

from ..contracts import ModelSpec
from .hosted import AnthropicModel, OpenAIModel
from .wire import settings


def _required(spec: ModelSpec, *names: str) -> str:
    for name in names:
        if value := os.environ.get(name, "").strip():
            return value
    raise spec.where().error(f"{spec.label} needs the environment variable {names[0]}.")


class AzureModel(OpenAIModel):
    """A deployment of an OpenAI model on Azure."""

    vendor = "azure"
    rewrites_requests = True
    url_variable = "AZURE_OPENAI_ENDPOINT"
    key_variables = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")

    def _default_url(self) -> str:
        return _required(self.spec, self.url_variable)

    @property
    def _is_vendors(self) -> bool:
        return True

    def _connect(self, root: str, **options: Any) -> Any:
        version = options["default_query"].get("api-version") or _required(self.spec, "OPENAI_API_VERSION")
        root = root.partition("/openai/")[0].removesuffix("/openai")
        return self._sdk.AsyncAzureOpenAI(azure_endpoint=root, api_version=version, api_key=self._key, **options)

    def _headers(self) -> dict[str, str]:
        is_token = self._key_variable == "AZURE_OPENAI_AD_TOKEN"
        return (
            {"authorization": f"Bearer {self._key}", "api-key": self._sdk.omit} if is_token else {"api-key": self._key}
        )


class _CloudClaude(AnthropicModel):
    """Logs in with a token, or through the cloud's own library. That is never left to search for a login."""

    rewrites_requests = True
    login_variables: ClassVar[tuple[str, ...]]

    @property
    def _needs_key(self) -> bool:
        return not (settings.may_use_default_key(self.spec) and any(map(settings.read_key, self.login_variables)))

    def _key_advice(self) -> str:
        return f"{super()._key_advice()} With no key, the login in {' or '.join(self.login_variables)} is used."

    def _headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self._key}"} if self._key else {}


class BedrockModel(_CloudClaude):
    """Claude on Amazon Bedrock."""

    vendor = "aws"
    url_variable = "ANTHROPIC_BEDROCK_BASE_URL"
    key_variables = ("AWS_BEARER_TOKEN_BEDROCK",)
    login_variables = ("AWS_PROFILE", "AWS_ACCESS_KEY_ID")

    def secrets(self) -> list[str]:
        return [
            *super().secrets(),
            *filter(None, map(settings.read_key, ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"))),
        ]

    def _region(self) -> str:
        return _required(self.spec, "AWS_REGION", "AWS_DEFAULT_REGION")

    def _default_url(self) -> str:
        return f"https://bedrock-runtime.{self._region()}.amazonaws.com"

    def _connect(self, root: str, **options: Any) -> Any:
        return self._sdk.AsyncAnthropicBedrock(
            base_url=root, aws_region=self._region(), api_key=self._key or None, open_telemetry=False, **options
        )


class VertexModel(_CloudClaude):
    """Claude on Google's Vertex AI."""

    vendor = "google"
    url_variable = "ANTHROPIC_VERTEX_BASE_URL"
    key_variables = ("CLOUDSDK_AUTH_ACCESS_TOKEN",)
    login_variables = ("GOOGLE_APPLICATION_CREDENTIALS",)

    def _default_url(self) -> str:
        region = _required(self.spec, "CLOUD_ML_REGION")
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        return f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com/v1"

    def _connect(self, root: str, **options: Any) -> Any:
        region, project = _required(self.spec, "CLOUD_ML_REGION"), _required(self.spec, "ANTHROPIC_VERTEX_PROJECT_ID")
        return self._sdk.AsyncAnthropicVertex(
            base_url=root, region=region, project_id=project, open_telemetry=False, **options
        )
