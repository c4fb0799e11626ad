"""Loading a configuration file of any version, or the default configuration."""

from collections.abc import Sequence
from pathlib import Path

from kubesched.config._documents import Document, read_document
from kubesched.config._errors import InputError, suggestion
from kubesched.config._findings import Findings, Place
from kubesched.config._gates import Gates
from kubesched.config._presets import OWN_SCHEDULER_NAME, preset_profile
from kubesched.config.legacy import _beta, _policy
from kubesched.config.legacy._beta import Listening, MultiPointProfile, OldProfile, V1beta1, V1beta2, V1beta3
from kubesched.config.legacy._policy_plugins import translate_policy
from kubesched.config.legacy._profile import ProfileBuilder
from kubesched.config.legacy._v1alpha1 import PolicySource, V1alpha1
from kubesched.config.v1._schema import API_VERSION, GROUP, KIND, Common, Configuration, Profile

_DIALECTS: dict[str, type[Common]] = {
    API_VERSION: Configuration,
    f"{GROUP}/v1beta3": V1beta3,
    f"{GROUP}/v1beta2": V1beta2,
    f"{GROUP}/v1beta1": V1beta1,
    f"{GROUP}/v1alpha1": V1alpha1,
    "componentconfig/v1alpha1": V1alpha1,
}


def default_configuration(scheduler_name: str = OWN_SCHEDULER_NAME) -> Configuration:
    return preset_draft(None, scheduler_name, {}).config


def preset_draft(preset: str | None, scheduler_name: str | None, gates: Gates) -> "Draft":
    """One profile: the preset's, or else the default one."""
    profile = preset_profile(preset, OWN_SCHEDULER_NAME if scheduler_name is None else scheduler_name)
    return Draft(Document("", {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile]}), gates)


def load_draft(path: Path, gates: Gates) -> "Draft":
    """Load a configuration or Policy file, and any Policy file that it refers to."""
    document = read_document(path)
    if document.data.get("kind") == _policy.KIND:
        draft = Draft(Document("", {"apiVersion": API_VERSION, "kind": KIND}), gates)
        draft.use_policy(document)
        return draft
    draft = Draft(document, gates)
    if draft.policy_source.file:
        draft.use_policy(read_document(Path(draft.policy_source.file.path)))
    elif draft.policy_source.config_map:
        place = Place(document).at("algorithmSource", "policy", "configMap")
        draft.findings.error(
            place, "only `kubesched run` reads a ConfigMap; save its policy.cfg, and name that file"
        )
    return draft


class Draft:
    """A document converted to v1, without its invalid fields. Use it only if `findings` has no errors."""

    def __init__(self, document: Document, gates: Gates, provider: str = "") -> None:
        self.gates, self.findings = gates, Findings(document)
        self._place = Place(document)
        self.written = self.findings.read(_dialect(document), document)
        if provider and not isinstance(self.written, V1beta1 | V1alpha1):
            raise InputError(f"--algorithm-provider cannot be used with {self.written.api_version}")
        self.config = self._converted(provider)

    @property
    def policy_source(self) -> PolicySource:
        return self.written.algorithm_source.policy if isinstance(self.written, V1alpha1) else PolicySource()

    @property
    def listeners(self) -> dict[str, tuple[str, int]]:
        """The plain HTTP addresses in the file, by field name. Port 0 means disabled."""
        if not isinstance(old := self.written, Listening):
            return {}
        given = {
            "healthzBindAddress": old.healthz_bind_address,
            "metricsBindAddress": old.metrics_bind_address,
        }
        return {field: _beta.parse_listener(text) for field, text in given.items() if text}

    def use_policy(self, document: Document) -> None:
        """Take the plugins and the extenders from a Policy."""
        place, findings = Place(document), self.findings
        if (kind := document.data.get("kind")) != _policy.KIND:
            hint = "; pass this file with --config" if kind == KIND else ""
            raise InputError(place.at("kind").says(f"must be {_policy.KIND}{hint}"))
        profiles: Sequence[Profile | OldProfile] = getattr(self.written, "profiles", ())
        if len(profiles) > 1 or any(each.plugin_config or each.plugins.model_fields_set for each in profiles):
            findings.error(
                self._place.at("profiles"), "with a Policy there can be one profile, with only a name"
            )
        if self.config.extenders:
            findings.warn(self._place.at("extenders"), "ignored, since a Policy brings its own")
        policy = _policy.read_policy(document, findings)
        profile = self._only_profile(
            translate_policy(policy, place, self.gates, findings), self.config.profiles[0].scheduler_name
        )
        findings.comes_from(("extenders",), place.at("extenders"))
        self.config = self.config.model_copy(update={"profiles": [profile], "extenders": policy.extenders})

    def _converted(self, provider: str) -> Configuration:
        old = self.written
        if isinstance(old, Configuration):
            return old
        shared = old.model_fields_set & {*Common.model_fields, "extenders"} - {"api_version"}
        fields = {name: getattr(old, name) for name in shared}
        if isinstance(old, V1alpha1) and "leader_election" in fields:
            fields["leader_election"] = old.election()
        return Configuration().model_copy(update={**fields, "profiles": self._profiles(provider)})

    def _profiles(self, provider: str) -> list[Profile]:
        old, gates, findings = self.written, self.gates, self.findings
        if isinstance(old, V1alpha1):
            defaults = _beta.v1beta1_defaults(gates, provider or old.algorithm_source.provider)
            builder = _beta.merge_defaults(OldProfile(), defaults, self._place, findings)
            return [self._only_profile(builder, old.scheduler_name)]
        if isinstance(old, V1beta3):
            return [_beta.convert_v1beta3(each) for each in old.profiles or [MultiPointProfile()]]
        assert isinstance(old, V1beta1 | V1beta2)
        if isinstance(old, V1beta1):
            defaults, merge = _beta.v1beta1_defaults(gates, provider), _beta.merge_v1beta1
        else:
            defaults, merge = _beta.v1beta2_defaults(gates), _beta.merge_defaults
        profiles = []
        for index, each in enumerate(old.profiles or [OldProfile()]):
            builder = merge(each, defaults, self._place.at("profiles", index), findings)
            profiles.append(builder.profile(each.scheduler_name, index, gates, findings))
        return profiles

    def _only_profile(self, builder: ProfileBuilder, name: str) -> Profile:
        if isinstance(self.written, V1alpha1):
            self.written.adjust(builder, self._place)
        return builder.profile(name, 0, self.gates, self.findings)


def _dialect(document: Document) -> type[Common]:
    place, kind, version = Place(document), document.data.get("kind"), document.data.get("apiVersion")
    if kind != KIND:
        hints = {
            "ConfigMap": "; pass the file that the ConfigMap holds",
            "Policy": "; pass a Policy with --policy-config-file",
            "Config": "; pass a kubeconfig with --kubeconfig",
        }
        found = f", not {kind!r:.60}{hints.get(str(kind), '')}" if kind else ""
        raise InputError(place.at("kind").says(f"must be {KIND}{found}"))
    if version == f"{GROUP}/v1alpha2":
        raise InputError(
            place.at("apiVersion").says("v1alpha2 is not read; v1beta1 has nearly the same fields")
        )
    if str(version) not in _DIALECTS:
        hint = suggestion(str(version), _DIALECTS) or f"; the newest is {API_VERSION}"
        raise InputError(
            place.at("apiVersion").says(f"unknown version {version!r:.60}{hint}" if version else "required")
        )
    return _DIALECTS[str(version)]
