"""mail: `--mail-type` and `--mail-user`, through `MailProg`."""

import os
from collections.abc import Iterator

from rota.api import Settings, Site, hookimpl


class MailSettings(Settings):
    in_replay = False

    mail_prog: str = ""
    """Run as `PROGRAM -s SUBJECT ADDRESS` for `--mail-type`. Unset, no mail is sent."""
    mail_domain: str = ""
    """Added to an address that has none."""


@hookimpl
def rota_policy(site: Site) -> object | None:
    settings = site.settings(MailSettings)
    # A bare name would be looked up on PATH, past the check of who may write the program.
    if site.replay or not os.path.isabs(settings.mail_prog):
        return None
    from rota_policy.mail.policy import Mailer

    return Mailer(site, settings.mail_prog, settings.mail_domain)


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [MailSettings]


@hookimpl
def rota_config_warnings(site: Site) -> Iterator[str]:
    program = site.settings(MailSettings).mail_prog
    if program and not site.replay and not (os.path.isabs(program) and os.access(program, os.X_OK)):
        yield f"MailProg={program} is not the full path of a program, so no mail will be sent"
