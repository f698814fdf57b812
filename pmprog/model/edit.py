"""What a fit knows of a user's edit to its PyMC model, and what it can then not do."""

from dataclasses import dataclass

from pmprog.errors import InputError


@dataclass(frozen=True)
class Edit:
    changed: tuple[str, ...] = ()
    """The variables and potentials that were added or changed."""
    variables: tuple[str, ...] = ()
    """The new variables in the posterior."""
    reads_subjects: bool = False
    """Whether any change involves subjects' traits, so that it would apply to new subjects too."""
    changes_course: bool = False
    """Whether the features or events no longer follow the model's equations."""

    def refusal(self, what: str) -> InputError:
        return InputError(
            f"This fit cannot {what}: it was made from an edited PyMC model, and pmprog does not "
            f"know what the edit to {', '.join(self.changed)} means for that. Write the change as "
            "a pmprog.Term, which works everywhere."
        )
