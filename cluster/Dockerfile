# The image for kuberay.yaml. From the root of the checkout:
#   docker build --file cluster/Dockerfile --tag REGISTRY/drsweep:0.2.0 .
# PyTorch's wheels bring their own CUDA libraries, so the small base serves GPU nodes too.
FROM rayproject/ray:2.61.0-py311

WORKDIR /home/ray/drsweep
COPY --chown=ray:users pyproject.toml constraints.txt README.md LICENSE ./
COPY --chown=ray:users drsweep drsweep
COPY --chown=ray:users search_spaces search_spaces
COPY --chown=ray:users preprocessing_jobs preprocessing_jobs
RUN pip install --no-cache-dir --constraint constraints.txt .

ENV RAY_USAGE_STATS_ENABLED=0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
