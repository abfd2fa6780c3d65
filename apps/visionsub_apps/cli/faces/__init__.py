"""`visionsub faces`: the table of its commands, each of which is imported on use."""

from cyclopts import App

COMMANDS = [
    ("enroll:enroll_person", "enroll", "Add a person to the gallery, from photos or the camera."),
    ("enroll:import_people", "import", "Enroll everyone in a directory of people."),
    ("watch:watch_source", "watch", "Identify the faces on a camera or in a video."),
    ("events:list_events", "events", "List the visits that a camera has recorded."),
    ("recognition:identify_images", "identify", "Identify the faces in photos."),
    ("recognition:detect_in_images", "detect", "Detect the faces in photos."),
    ("cluster:cluster_faces", "cluster", "Group unlabeled photos by person."),
    ("people:list_people", "list", "List the enrolled people, or one person's photos."),
    ("people:rename_person", "rename", "Change a person's name."),
    ("people:merge_people", "merge", "Move a person's photos to another person."),
    ("people:forget_person", "forget", "Erase a person, or one of their photos."),
    ("calibrate:calibrate_network", "calibrate", "Calibrate a neural model on photos."),
    ("eigenfaces:fit_face_space", "eigenfaces", "Fit a face space to photos, and draw it."),
]

app = App(name="faces", help="Detect, enroll, recognize and group faces.")
for index, (target, name, summary) in enumerate(COMMANDS):
    app.command(f"{__name__}.{target}", name=name, help=summary, sort_key=index)
