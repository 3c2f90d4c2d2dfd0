"""What can go wrong, by situation. Messages say what to do next and never quote applicant data."""


class CounterlendError(Exception):
    """Base of every error that a user is expected to see."""


class InvalidInputError(CounterlendError):
    """A request, file or option is wrong. `fields` pairs each location with its fault."""

    def __init__(self, message: str, fields: list[tuple[str, str]] | None = None) -> None:
        super().__init__(message)
        self.fields = fields or []


class NotFoundError(CounterlendError):
    """The thing that was named does not exist."""


class NoLiveModelError(NotFoundError):
    def __init__(self, product: str) -> None:
        super().__init__(
            f"No model is live for {product!r}. Check the name, or promote a version first."
        )


class ConflictError(CounterlendError):
    """The request contradicts what is already stored."""


class ErasedError(CounterlendError):
    def __init__(self) -> None:
        super().__init__("This application's personal data has been erased.")


class UnauthenticatedError(CounterlendError):
    def __init__(self) -> None:
        super().__init__("Send a valid API key as 'Authorization: Bearer KEY'.")


class ForbiddenError(CounterlendError):
    """The key's role does not allow this."""


class ReleaseRefusedError(CounterlendError):
    """A model or policy failed the release gate. The live release is unchanged."""


class ConfirmationNeededError(CounterlendError):
    def __init__(self, product: str, version: int) -> None:
        super().__init__(
            f"Version {version} passed the gate, and waits for an admin to confirm it: "
            f"counterlend promote {product} {version}"
        )


class UnavailableError(CounterlendError):
    """The database or the registry did not answer. Trying again is safe."""


class OverloadedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("Too many requests are waiting. It is safe to try again shortly.")
