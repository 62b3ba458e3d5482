"""The numerical code behind the scorers and the final models, a module or folder to a family."""
