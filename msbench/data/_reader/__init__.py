"""From a user's file, in any format and layout, to a table of dates by assets."""
