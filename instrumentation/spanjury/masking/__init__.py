"""Hide credentials, and on request personal data, without changing what is equal to what."""

from spanjury.masking.masker import Masker, mask, may_have_secrets
from spanjury.masking.masks import MASK, could_be, may_hide, without_digests
from spanjury.masking.records import mask_values, unmask
from spanjury.masking.rules import PERSONAL_DATA

__all__ = [
    "MASK",
    "PERSONAL_DATA",
    "Masker",
    "could_be",
    "mask",
    "mask_values",
    "may_have_secrets",
    "may_hide",
    "unmask",
    "without_digests",
]
