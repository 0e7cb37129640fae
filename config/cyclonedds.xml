<?xml version="1.0" encoding="UTF-8"?>
<!-- Cyclone DDS asks for a 1 MiB receive buffer, less than one HD frame, so large images are lost. This asks for
     16 MiB. It helps in the process that subscribes: our nodes. Linux grants at most net.core.rmem_max.
     The size is given as "max", because with "min" a node does not start where Linux grants less. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <Internal>
      <SocketReceiveBufferSize max="16MiB"/>
    </Internal>
  </Domain>
</CycloneDDS>
