# A folder for each area.
