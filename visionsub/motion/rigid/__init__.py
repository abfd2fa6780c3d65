"""The rigid segmenter: perspective motions of tracks that overlap in time, in one batch."""
