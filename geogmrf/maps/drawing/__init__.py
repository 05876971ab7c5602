"""Pictures of a result for any viewport. Nothing here imports a widget library."""
