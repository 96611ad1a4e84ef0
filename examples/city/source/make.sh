#!/bin/sh
# Rebuilds the example's network and trace. Needs SUMO: pip install eclipse-sumo==1.29.0
set -e
cd "$(dirname "$0")/.."
netconvert --node-files source/city.nod.xml --edge-files source/city.edg.xml \
    --sidewalks.guess --crossings.guess --no-turnarounds --offset.disable-normalization \
    --tls.default-type actuated --output-file city.net.xml.gz
sumo --net-file city.net.xml.gz --route-files source/city.rou.xml --junction-taz --seed 1 \
    --end 481 --device.fcd.begin 240 --fcd-output.skip-empty --fcd-output.attributes x,y \
    --precision 1 --no-step-log --fcd-output fcd.xml.gz
