# A folder for each area.
subdir('slurm')
subdir('enforce')
subdir('model')
subdir('placement')
subdir('discovery')
subdir('agent')
subdir('simulate')
