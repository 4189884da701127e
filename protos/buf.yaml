version: v2
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
  except:
    # The services are called Jobs, Names and Nodes.
    - SERVICE_SUFFIX
