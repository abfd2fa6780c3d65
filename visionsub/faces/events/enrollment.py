"""Naming a visitor afterwards."""

from visionsub.faces.enrollment import EnrollmentOutcome, EnrollmentReport, FaceSample
from visionsub.faces.extraction import compute_digest
from visionsub.faces.gallery import Gallery


def enroll_visit(
    gallery: Gallery, name: str, visit_id: str, *, force: bool = False
) -> EnrollmentReport:
    """Enroll the face of a stored visit as `name`, and give the visit that name.

    Parameters
    ----------
    gallery : Gallery
        The gallery whose `events` contain the visit.
    name : str
        A new or an enrolled person.
    visit_id : str
        `Visit.id`.
    force : bool
        As in `Gallery.enroll`. A visit whose crops are all rejected keeps its name.

    Returns
    -------
    EnrollmentReport
        One result for each stored crop.

    Raises
    ------
    InputError
        If no visit has this id.
    """
    crops = gallery.events.read_crops(visit_id)
    descriptors = gallery.model.compute_descriptors(crops)
    samples = [
        FaceSample(crop, descriptor, compute_digest(crop), source=visit_id)
        for crop, descriptor in zip(crops, descriptors, strict=True)
    ]
    report = gallery.enroll_samples(name, samples, visit_id, force=force)
    if report.added or any(item.outcome == EnrollmentOutcome.DUPLICATE for item in report.results):
        gallery.events.set_name(visit_id, gallery.get_person(name).name)
    return report
