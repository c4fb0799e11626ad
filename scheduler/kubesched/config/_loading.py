"""From a file, or from nothing, to a Configuration."""

from pathlib import Path

from pydantic import ValidationError

from kubesched.config._documents import read_documents
from kubesched.config._errors import InputError, describe
from kubesched.config._v1 import API_VERSION, KIND, Configuration
from kubesched.objects._object import without_nulls

OWN_SCHEDULER_NAME = "kubesched"


def default_configuration(scheduler_name: str = OWN_SCHEDULER_NAME) -> Configuration:
    if not scheduler_name:
        raise InputError("the scheduler's name cannot be empty")
    return Configuration.model_validate({"profiles": [{"schedulerName": scheduler_name}]})


def load_configuration(path: Path) -> Configuration:
    documents = read_documents(path)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError(f"{path}: expected one {KIND} document")
    document = without_nulls(documents[0])
    found = (document.get("kind"), document.get("apiVersion"))
    if found != (KIND, API_VERSION):
        raise InputError(f"{path}: expected kind {KIND} of {API_VERSION}, found {found[0]} of {found[1]}")
    try:
        return Configuration.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None
