FROM node:20.20.2-slim AS clis
# The agent CLIs to include, such as "claude,pi". Without any, the image gets no Node either.
ARG CLIS=""
COPY deploy/install-clis /usr/local/bin/
RUN install-clis /clis "$CLIS"

FROM python:3.13-slim

# nano is for editing the settings, and for `clawmini requests approve --edit`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap curl fd-find git libstdc++6 nano ripgrep tzdata \
    && rm -rf /var/lib/apt/lists/*

# With "yes", agents get a browser: see docs/browser.md.
ARG BROWSER=""
RUN if [ "$BROWSER" = yes ]; then \
        apt-get update \
        && apt-get install -y --no-install-recommends chromium-headless-shell fonts-dejavu-core \
        && rm -rf /var/lib/apt/lists/*; \
    fi

# Under /usr, where the sandbox sees them.
COPY --from=clis /clis/ /usr/local/

# The program lies apart from the workspace, and belongs to root: nothing that runs here can change it.
COPY . /src
RUN python -m venv /opt/clawmini \
    && /opt/clawmini/bin/pip install --no-cache-dir -c /src/constraints.txt /src \
    && if [ "$BROWSER" = yes ]; then /opt/clawmini/bin/pip install --no-cache-dir -c /src/constraints.txt playwright; fi \
    && ln -s /opt/clawmini/bin/clawmini /usr/local/bin/clawmini \
    && install -m 755 /src/deploy/first-start /src/deploy/with-redis /usr/local/bin/ \
    && rm -rf /src

# A new named volume takes the owner and mode of the directory that it covers. Without these, it would be root's.
# /secrets is open to any user, so that it outlasts a change of the user.
ARG OWNER=1000:1000
RUN groupadd --non-unique --gid "${OWNER#*:}" clawmini \
    && useradd --non-unique --no-log-init --uid "${OWNER%:*}" --gid clawmini --create-home clawmini \
    && install -d -o clawmini -g clawmini -m 700 /workspace \
    && install -d -m 1777 /secrets

ENV HOME=/home/clawmini LANG=C.UTF-8 EDITOR=nano
USER $OWNER
WORKDIR /workspace
CMD ["clawmini", "serve"]
