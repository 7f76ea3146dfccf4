"""Why a case failed."""
