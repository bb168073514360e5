"""The controller that runs real jobs.

`client`, `view`, `testing` and `fixture` are public. Each of the rest imports only those below it:

    cli         `rota up`, `down`, `backup` and so on
    daemon      the controller's process and its socket
    top         the screen of `rota top`
    view        what sbatch, squeue and a site's own commands see of the controller
    interactive the controller's half of srun and salloc
    metrics     figures for Prometheus
    controller  the engine, with its configuration, journal and nodes
    running     orders to nodes, and their reports
    stored      the journal, and the way from it to accounting
    calls       who calls a command, their rights, and the way back to them
    home        the cluster's folder
    thin        the client behind each of Slurm's commands
"""
