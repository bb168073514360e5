"""The controller that runs real jobs, and Slurm's commands.

`client`, `testing` and `fixture` are public. Each of the rest imports only those below it:

    cli         `rota up`, `down`, `backup` and so on
    daemon      the controller's process and its socket
    commands    sbatch, squeue and the rest, which run inside the controller
    submitting  from a command line to a job or a step
    metrics     figures for Prometheus
    controller  the engine, with its configuration, journal and nodes
    running     orders to nodes, and their reports
    stored      the journal, and the way from it to accounting
    calls       who calls a command, their rights, and the way back to them
    home        the cluster's folder
    thin        the client behind each of Slurm's commands
"""
