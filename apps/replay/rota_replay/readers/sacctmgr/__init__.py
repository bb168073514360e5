"""What sacctmgr knows of the cluster during a history: node events and reservations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rota_replay.bookings import Booking
from rota_replay.export import EVENTS_COMMAND, RESERVATIONS_COMMAND
from rota_replay.export_folder import exported_options
from rota_replay.history import History
from rota_replay.outages import Outage
from rota_replay.readers.sacctmgr.events import outages
from rota_replay.readers.sacctmgr.listing import Listing
from rota_replay.readers.sacctmgr.reservations import with_reservations
from rota_slurm.text import PathLike


def with_listings(
    history: History,
    events: PathLike | None,
    reservations: PathLike | None,
    time_format: str | None = None,
    cluster: str | None = None,
) -> History:
    if reservations is not None:
        listing = Listing(reservations, RESERVATIONS_COMMAND, history, time_format)
        history = with_reservations(listing, history, cluster)
        notices = [*_elsewhen(listing, history.bookings, history), *_lacks(listing, history)]
        history = replace(
            history, given=history.given | {"reservations"}, notices=history.notices + notices
        )
    if events is not None:
        listing = Listing(events, EVENTS_COMMAND, history, time_format)
        found = outages(listing, history, cluster)
        history = replace(
            history,
            outages=(*history.outages, *found),
            given=history.given | {"events"},
            notices=[*history.notices, *_elsewhen(listing, found, history)],
        )
    return history


def _elsewhen(
    listing: Listing, spells: Sequence[Booking | Outage], history: History
) -> Iterator[str]:
    jobs = history.submissions
    # An export's listings are of its own period.
    if spells and jobs and not exported_options(Path(listing.name).parent):
        last = max((job.recorded_start or job.at) + job.runtime for job in jobs)
        if not any(spell.start <= last and spell.end > jobs[0].at for spell in spells):
            yield (
                f"Nothing in {listing.name} falls within the history. Without start=, sacctmgr "
                "lists only from yesterday on."
            )


def _lacks(listing: Listing, history: History) -> Iterator[str]:
    if history.bookings and not listing.has("NodeName"):
        yield (
            f"{listing.name} has no column NodeName, so each reservation gets any nodes that have "
            f"its CPUs. Export it with: {RESERVATIONS_COMMAND}"
        )
    for_jobs = any("MAINT" not in booking.flags for booking in history.bookings)
    if for_jobs and not any(job.recorded_reservation for job in history.submissions):
        yield (
            "No job of the history names a reservation, so what is reserved stays idle. "
            "If jobs ran there, add the column Reservation to the export."
        )
