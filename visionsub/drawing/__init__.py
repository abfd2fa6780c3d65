"""Drawing on RGB images: colors, text labels and contact sheets."""
