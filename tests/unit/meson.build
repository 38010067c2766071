# A folder for each area.
subdir('slurm')
subdir('enforce')
