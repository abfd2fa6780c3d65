from .camera import Camera as Camera
from .photo import Photo as Photo
from .photo import read_photo as read_photo
from .photo import write_image as write_image
from .video import Frame as Frame
from .video import Video as Video
from .video_writer import VideoWriter as VideoWriter
