subdir('slurm')
subdir('common')
subdir('gridengine')
subdir('pbs')
