"""Evidence and knowledge give a diagnosis. Nothing here touches the system."""
