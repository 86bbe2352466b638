FROM python:3.13-slim

# nano is for editing the settings, and for `clawmini requests approve --edit`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git nano \
    && rm -rf /var/lib/apt/lists/*

# The program lies apart from the workspace, and belongs to root: nothing that runs here can change it.
COPY . /src
RUN python -m venv /opt/clawmini \
    && /opt/clawmini/bin/pip install --no-cache-dir -c /src/constraints.txt /src \
    && ln -s /opt/clawmini/bin/clawmini /usr/local/bin/clawmini \
    && install -m 755 /src/deploy/first-start /src/deploy/with-redis /usr/local/bin/ \
    && rm -rf /src

# A new named volume takes the owner and mode of the directory that it covers. Without these, it would be root's.
# /secrets is open to any user because deploy/host-workspace.yaml runs the services as another one.
RUN useradd --uid 1000 --user-group --create-home clawmini \
    && install -d -o clawmini -g clawmini -m 700 /workspace \
    && install -d -m 1777 /secrets

ENV HOME=/home/clawmini LANG=C.UTF-8 EDITOR=nano
USER 1000:1000
WORKDIR /workspace
CMD ["clawmini", "serve"]
